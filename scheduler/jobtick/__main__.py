from jobtick.cli import main

main(prog_name="jobtick")
