"""`python -m pynorm`: print the configuration."""

import argparse

from . import _report, get_config

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m pynorm", description="Print the configuration.")
    parser.add_argument(
        "--report", action="store_true", help="also time some calls, for a bug report"
    )
    options = parser.parse_args()
    config = get_config()
    absent = config.pop("absent_backends")
    config["backends"] = ", ".join(config["backends"])
    for key, value in config.items():
        print(f"{key}: {value}")
    for name, reason in absent.items():
        print(f"{name} is absent: {reason}")
    if options.report:
        for line in _report.lines():
            print(line, flush=True)
