"""The `remit` command."""

__all__ = ["main"]


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    try:
        from remit.cli.app import run

        run()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
