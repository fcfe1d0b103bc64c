"""The starter model answers a question about Eunomia in PostgreSQL, with the rows hidden."""

from support.postgres import Postgres
from support.real import release, runs
from support.workbench import wait_until

QUESTION = "Use the query tool to count the people in the person table of the database omop."
PATIENCE = 1800
DECISIONS = 4


def test_a_real_model_goes_from_a_question_to_a_released_answer(starter):
    with Postgres() as server:
        server.load_eunomia()
        starter.env["PGPASSWORD"] = server.password
        starter.run("data", "add", "omop", server.url(), "--yes", "--reference", "concept")
        view = starter.ask(QUESTION, timeout=PATIENCE)
        for _ in range(DECISIONS):
            if view["pending"]:
                view = starter.json("allow", timeout=PATIENCE)
        print(starter.run("replay").stdout)
        assert "2694" not in starter.run("replay").stdout
        run = next(run for run in runs(starter) if run["source"] and run["outputs"])
        release(starter, run, run["outputs"][0]["name"], flags=())
        wait_until(lambda: starter.json("status")["status"] != "running", PATIENCE)
        print(starter.run("replay").stdout)
        assert "2694" in starter.json("status")["answer"].replace(",", "")
