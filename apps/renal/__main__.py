from renal.cli import main

main()
