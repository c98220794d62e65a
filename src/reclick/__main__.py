from reclick.cli import main

main()
