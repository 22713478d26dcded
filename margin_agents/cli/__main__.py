from margin_agents.cli import main

main(prog_name="margin-agents")
