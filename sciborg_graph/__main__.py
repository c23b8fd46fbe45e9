from sciborg_graph._cli.main import main

main()
