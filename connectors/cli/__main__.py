from shapewatch.connectors.cli.main import main

main()
