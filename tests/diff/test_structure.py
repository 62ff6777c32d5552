"""How the modules of `diff` depend on each other."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_of_diff_is_in_an_import_circle():
    """Imports inside functions count. Those that only annotations need do not."""
    graph = grimp.build_graph("inspector", exclude_type_checking_imports=True, cache_dir=None)
    modules = graph.find_descendants("inspector.diff")
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    # A circle raises CycleError, which lists it.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("inspector.diff.results") < order.index("inspector.diff.investigation")
