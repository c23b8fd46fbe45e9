"""A research campaign as an instrument: tasks, the sandbox, and the harness that scores programs.

It has no public names: use `sciborg_workflows.campaign`.
"""
