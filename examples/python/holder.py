"""Works under a lease until that is lost. Its arguments are the endpoints, or else TENURE_ENDPOINTS is."""

import sys

import tenure


def work(lease: tenure.Lease) -> None:
    print("holding, with token", lease.token)
    # Nothing can interrupt blocking code, so it looks for a loss between its steps.
    while not lease.lost.wait(timeout=0.5):
        print("working")


def main() -> None:
    try:
        with tenure.Client(sys.argv[1:] or None) as client, client.hold("report", ttl=3) as lease:
            work(lease)
    except tenure.TenureError as error:
        sys.exit(f"stopped: {error}")


if __name__ == "__main__":
    main()
