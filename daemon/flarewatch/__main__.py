from flarewatch.cli import main

main()
