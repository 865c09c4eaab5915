"""The steps that a course's nbgrader_config.py puts in the place of nbgrader's `ClearSolutions` and `Execute`."""

from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.preprocessors import ClearSolutions, NbGraderPreprocessor
from traitlets import Float, List, Unicode

from harmlab.course.grading.execute import Limits, execute


class ClearMarkedSolutions(ClearSolutions):
    """nbgrader empties an answer cell that marks no solution. A lab's settings are such a cell, and must stay."""

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> tuple[NotebookNode, Any]:
        marked = self.begin_solution_delimeter in cell.source
        return super().preprocess_cell(cell, resources, index) if marked else (cell, resources)


class CarefulExecute(NbGraderPreprocessor):
    time_limit = Float(120, help="Seconds for a whole submission.").tag(config=True)
    cell_limit = Float(15, help="Seconds for one cell.").tag(config=True)
    wrapper = List(Unicode(), help="A command to start each kernel under, such as a sandbox.").tag(config=True)
    executed = Unicode(help="The notebook as a worker ran it, which `harmlab course grade` sets.").tag(config=True)

    @property
    def limits(self) -> Limits:
        return Limits(self.time_limit, self.cell_limit, tuple(self.wrapper))

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        if not self.executed:
            return execute(nb, self.limits), resources
        done = nbformat.reads(self.executed, 4)
        for cell, ran in zip(nb.cells, done.cells, strict=True):
            if cell.cell_type == "code":
                cell.outputs = ran.outputs
        nb.metadata["harmlab"] = done.metadata["harmlab"]
        return nb, resources
