"""`python -m unrender_cli`."""

from unrender_cli.main import main

main()
