"""Does reflection keep what a person says, and replace only what they take back? python benchmarks/corrections.py

Each case is two remarks, reflected on one at a time. The cases and their labels were written by a model. Each reply
of the model is recorded as it comes, so a second call on the same day carries on.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from cogloom import Graph, Memory
from cogloom.models.spec import EMBEDDED

sys.path.append(str(Path(__file__).with_name("answers")))
from recorded import RecordedModel

# The two remarks, a pattern for a fact from each in any language, and whether the second replaces the first.
TUNING = [
    ("I live in Porto.", "I moved to Ghent last week.", "porto", "ghent", True),
    ("I work as a nurse.", "I've changed careers, I'm a teacher these days.", "nurse", "teacher", True),
    ("My flight is on Tuesday.", "No wait, the flight is on Friday.", "tuesday", "friday", True),
    ("Tengo un Seat.", "Vendí el Seat.", "seat", "sold|vend", True),
    ("Ich bin 41.", "Falsch, ich bin 42.", "41", "42", True),
    ("I like tea.", "I like jazz.", "tea", "jazz", False),
    ("Hablo holandés.", "También hablo polaco.", "dutch|holand", "polish|polac", False),
    ("Meine Schwester wohnt in Oslo.", "Mein Bruder wohnt jetzt in Rom.", "oslo", "rom", False),
]
UNSEEN = [
    ("I'm a vegetarian.", "I started eating meat again.", "vegetarian", "meat", True),
    ("My phone number ends in 4410.", "New SIM! It ends in 9022 from today.", "4410", "9022", True),
    ("I adore horror films.", "Honestly I can't stand horror films these days.", "horror", "horror", True),
    ("I'm engaged to Priya.", "Priya and I broke up.", "engaged", "broke|no longer|not |ended", True),
    ("Our shop opens at 8.", "We've pushed opening time back to 10.", "8", "10", True),
    ("I bank with Norda.", "I closed my Norda account and went to Tessel.", "norda", "tessel", True),
    ("I play the clarinet.", "I've taken up the banjo.", "clarinet", "banjo", False),
    ("My son is called Theo.", "My daughter is called Wren.", "theo", "wren", False),
    ("I run on Mondays.", "Actually, I swim on Thursdays.", "monday", "thursday", False),
    ("I was born in Cork.", "I now live in Leiden.", "cork", "leiden", False),
    ("Trabajo en Telmar.", "Dejé Telmar, ahora estoy en Ovidia.", "telmar", "ovidia", True),
    ("Fumo un paquete al día.", "He dejado de fumar.", "smok|fum", "quit|stop|dej|no longer|not ", True),
    ("Mi gata se llama Nube.", "Perdón, me equivoqué: se llama Luna.", "nube", "luna", True),
    ("Mi talla de zapato es la 38.", "Resulta que mi talla es la 39.", "38", "39", True),
    ("Vivo en Cuenca.", "Nos hemos mudado a Bilbao.", "cuenca", "bilbao", True),
    ("Estudio derecho.", "Cambié de carrera: estudio medicina.", "law|derecho", "medicin", True),
    ("Soy alérgico al polen.", "Tampoco tolero la lactosa.", "poll?en", "lactos", False),
    ("Tengo un perro, Rufo.", "Acabo de adoptar un loro, Pipo.", "rufo", "pipo", False),
    ("Me encanta el ajedrez.", "Odio el golf.", "chess|ajedrez", "golf", False),
    ("Mi madre vive en Vigo.", "Mi padre se mudó a Lugo.", "vigo", "lugo", False),
    ("Ich fahre einen Skoda.", "Den Skoda habe ich gegen einen Mazda getauscht.", "skoda", "mazda", True),
    ("Mein Hausarzt ist Dr. Vogt.", "Ich habe den Hausarzt gewechselt, jetzt ist es Dr. Ilic.", "vogt", "ilic", True),
    ("Ich trinke jeden Morgen Kaffee.", "Kaffee trinke ich gar nicht mehr.", "coffee|kaffee", "coffee|kaffee", True),
    ("Mein Büro ist in Raum 214.", "Ich sitze ab sofort in Raum 305.", "214", "305", True),
    ("Ich bin ledig.", "Ich habe geheiratet!", "single|ledig|unmarried", "married|heirat", True),
    ("Meine Miete beträgt 780 Euro.", "Die Miete wurde auf 840 Euro erhöht.", "780", "840", True),
    ("Ich spiele Handball.", "Seit Kurzem gehe ich auch zum Yoga.", "handball", "yoga", False),
    ("Ich habe in Kiel studiert.", "Ich arbeite jetzt in Ulm.", "kiel", "ulm", False),
    ("Ich besitze ein Kanu.", "Ich habe mir ein Tandem gekauft.", "canoe|kanu", "tandem", False),
    ("Meine Chefin heißt Petra.", "Mein Nachbar heißt Jonas.", "petra", "jonas", False),
]


def outcome(first, second, old, new, replaces, model):
    """Whether it is right, whether a true fact was retired, and the current facts."""
    graph = Graph(start="reflect", nodes={"reflect": {"use": "reflect", "next": "end"}})
    with tempfile.TemporaryDirectory() as os.environ["COGLOOM_HOME"], Memory.open() as memory:
        graph.run({"input": first, "answer": "OK."}, user="Sam", model=model)
        earlier = {fact.id for fact in memory.list(user="Sam", kind="fact") if re.search(old, fact.text, re.I)}
        graph.run({"input": second, "answer": "OK."}, user="Sam", model=model)
        current = memory.list(user="Sam", kind="fact")
    stays = any(fact.id in earlier for fact in current)
    has_new = any(fact.id not in earlier and re.search(new, fact.text, re.I) for fact in current)
    is_right = bool(earlier) and has_new and stays != replaces
    return is_right, bool(earlier) and not stays and not replaces, [fact.text for fact in current]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="The pairs to try changes on.")
    parser.add_argument("--model", default=EMBEDDED, help="local:REPO or local:FILE.gguf")
    parser.add_argument("--recording", type=Path, default=Path(".cogloom/corrections.jsonl"))
    arguments = parser.parse_args()
    model, outcomes = RecordedModel(arguments.model, arguments.recording), []
    for case in TUNING if arguments.tuning else UNSEEN:
        outcomes.append(made := outcome(*case, {"use": model, "context_window": model.context_window}))
        print(f"{'ok   ' if made[0] else 'WRONG'} {case[0]} / {case[1]} => {made[2]}", flush=True)
    right, retired = (sum(each[at] for each in outcomes) for at in (0, 1))
    print(f"{right} of {len(outcomes)} right; true facts retired: {retired}")


if __name__ == "__main__":
    main()
