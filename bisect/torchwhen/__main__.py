from torchwhen.cli.main import main

main()
