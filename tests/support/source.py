"""Building the wheel again, from another copy of the source."""

from support import CHECKOUT


def unoptimized(folder):
    """Below it, Cargo does not spend minutes on optimizing our crates a second time."""
    (folder / ".cargo").mkdir(parents=True)
    crates = (f"heartwood-{crate.name}" for crate in (CHECKOUT / "rust").iterdir())
    settings = "".join(f"profile.release.package.{crate}.opt-level = 0\n" for crate in crates)
    (folder / ".cargo/config.toml").write_text(settings)
    return folder
