import sys

from dist_smmcl.cli import main

if __name__ == "__main__":
    sys.exit(main())
