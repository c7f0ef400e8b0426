"""EasyBuild on a host.

In the agent:            site (finds eb, and starts the programs below)
Under eb's own Python:   resolver and fetcher, with the modules that import `easybuild`
Under the supervisor:    task, with calling, tree, undo, loading and logs
"""
