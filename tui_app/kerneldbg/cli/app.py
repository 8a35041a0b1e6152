import click

open_app = click.Command("open")
