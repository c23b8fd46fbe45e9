"""Makes the archive of stored runs for a format: `python tests/support/stored.py N`.

Do it once, with the release that brings the format in. Its logs name the folder that the package is
in, so install that somewhere neutral.
"""

import os
import shutil
import sys
import tarfile
from pathlib import Path

# Runs record absolute paths, so the archive is made and opened in the same place.
PLACE = Path("/tmp/sciborg-stored")
SCAN = "total = 0\nfor at in span(1, 4):\n x.move_to(at)\n total += at\n report(total=total)"


def archive_of(number):
    return Path(__file__).parents[1] / "compatibility" / f"format-{number}.tar.xz"


def make(archive):
    from bench import REACTION
    from campaign_tasks import peak_task

    from sciborg_graph import Agent, Lab
    from sciborg_workflows.campaign import pause_campaign, run_campaign

    (PLACE / "lab.toml").write_text('format = 1\n[instruments.microwave]\nuse = "microwave"\n')
    with Agent(Lab.load(PLACE / "lab.toml")) as agent:
        agent.run(plan=REACTION, yes=True, run_id="done")
        again = [{"instrument": "microwave", "command": c} for c in ("heat_vial", "get_conversion")]
        agent.run(plan=again, run_id="waiting")

    def pause_it(event):
        if event["event"] == "receipt" and event["receipt"]["args"] == {"position": 2}:
            agent.pause("scan")

    (PLACE / "motors.toml").write_text('format = 1\n[instruments.x]\nuse = "motor"\n')
    with Agent(Lab.load(PLACE / "motors.toml"), on_event=pause_it) as agent:
        agent.run(protocol=SCAN, run_id="scan")

    def pause(event):
        if event["event"] == "step" and event["command"] == "end_cycle":
            pause_campaign(PLACE / "paused")

    task, small = peak_task(PLACE), {"cycles": 3, "workers": 1, "attempts": 1}
    run_campaign(task, PLACE / "finished", run_id="finished", **small)
    run_campaign(task, PLACE / "paused", run_id="paused", on_event=pause, **small)
    shutil.rmtree(PLACE / "home" / "locks")

    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(PLACE, ".", filter=anonymous)


if __name__ == "__main__":
    target = archive_of(sys.argv[1]).absolute()
    PLACE.mkdir()
    os.chdir(PLACE)
    os.environ["SCIBORG_HOME"] = str(PLACE / "home")
    make(target)
    shutil.rmtree(PLACE)
