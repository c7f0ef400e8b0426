from . import sources, tree
import os


class Inspector:
    def __init__(self, session, question):
        pass

    def inspect(self, recipe, node):
        return {"files": [], "downloads": [], "problems": [], "hashes": {}, "lacking": []}

    def of_plan(self, walk, settings, used):
        return []


def of_site(session, settings, nodes):
    return []
