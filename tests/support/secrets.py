"""What a provider says, and a key, are to be kept nowhere."""

from support.workbench import snapshot

PROVIDER_TEXT = "tenant-acme-internal"


def assert_kept_nowhere(heartwood, outputs, *secrets):
    """In no output and no file, while the service runs and after it has closed its databases."""
    places = {"output": repr([*outputs, heartwood.run("replay")]).encode()}
    places |= {f"open {name}": content for name, content in snapshot(heartwood.root).items()}
    heartwood.run("stop")
    places |= snapshot(heartwood.root)
    for secret in secrets:
        assert [name for name, held in places.items() if secret.encode() in (held or b"")] == []
