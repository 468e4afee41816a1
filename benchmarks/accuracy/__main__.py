"""Entry point. Worker processes import the functions from `runner`."""

from benchmarks.accuracy.runner import main

if __name__ == "__main__":
    main()
