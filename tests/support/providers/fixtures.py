"""Starts providers, and points a project's sources at them."""

import pytest

from support.providers import PROVIDERS
from support.records import verify_export


@pytest.fixture
def serve(fresh):
    """Starts a provider, gives it a route in the policy, and puts its key in the environment."""
    started = []
    policy = fresh.root / "policy.toml"
    policy.write_text('version = 1\n\n[models]\nunlisted = "loopback"\n')
    fresh.env["HEARTWOOD_POLICY"] = str(policy)

    def start(kind, **options):
        provider = kind(**options)
        started.append(provider)
        with policy.open("a") as file:
            file.write(f'\n[[models.routes]]\nsource = "{provider.source}"\n')
            file.write(f'base_url = "{provider.url}"\n')
        fresh.env[provider.key_variable] = provider.key
        # A request for a source's real address ends at this proxy, and fails the test.
        fresh.env.setdefault("HTTPS_PROXY", provider.origin)
        return provider

    yield start
    for provider in started:
        provider.close()
    assert [fault for provider in started for fault in provider.faults] == []


@pytest.fixture(params=PROVIDERS, ids=lambda kind: kind.name)
def provider(request, fresh, serve):
    """Each provider in turn, connected to the project of `fresh`."""
    provider = serve(request.param)
    connect(fresh, provider)
    return provider


def only(*kinds):
    """Narrows the `provider` fixture to these."""
    return pytest.mark.parametrize("provider", kinds, ids=lambda kind: kind.name, indirect=True)


def address(provider):
    """A named source gets its address from the policy."""
    return ["--base-url", provider.url] if provider.source == "custom" else []


def connect(workbench, provider, *flags, model=None):
    chosen = [
        "--model-source",
        provider.source,
        "--model-id",
        model or provider.model,
        "--data",
        "open",
    ]
    workbench.run("setup", "--non-interactive", "--yes", *chosen, *address(provider), *flags)


def recorded(workbench, event_type, *flags):
    """The payloads of this type in a verified export."""
    export = workbench.root / f"export{''.join(flags)}.jsonl"
    workbench.run("audit", "export", "--output", export, *flags)
    records = verify_export(export.read_bytes())
    return [record["payload"] for record in records if record["event_type"] == event_type]


def entries(workbench, kind):
    return [entry for entry in workbench.json("replay")["transcript"] if entry["kind"] == kind]
