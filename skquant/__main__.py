"""``python -m skquant``."""

from skquant.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
