from tehbench.cli import main

main()
