"""`make bench`: the installed wheel against an instant model, each figure beside its target."""
