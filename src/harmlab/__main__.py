from harmlab.cli import main

main()
