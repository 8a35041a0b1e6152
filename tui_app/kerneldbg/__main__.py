from kerneldbg.cli.main import main

main()
