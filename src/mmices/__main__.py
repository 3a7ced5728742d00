from mmices.cli import main

main()
