from cogloom.cli import main

main()
