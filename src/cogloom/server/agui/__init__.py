"""The AG-UI protocol, for front ends. Begin with `routes/agui.py`.

`request.py` reads what a client sends, and `threads.py` finds the run that it is about. `interrupts.py` turns what a
run waits for into interrupts, and their answers into decisions. `events.py` turns the run's stream into AG-UI's events.
"""
