"""The values of a stack's `store "varset"` blocks."""

from core.models import Project
from engine.stacks.code import Code, StackError
from engine.stacks.definition import Definition
from engine.stacks.evaluation import Stores
from provisioning.variables.models import Category
from provisioning.variables.reach import sets_for


def stores_of(definition: Definition, project: Project) -> Stores:
    """Only from sets that the project owns, or that its runs get anyway."""
    if not (blocks := definition.deploying["store"].values()):
        return {}
    usable = [*project.own_variable_sets.all(), *(way.variable_set for way in sets_for(project))]
    found = {}
    for block in blocks:
        by_name = "name" in block.attributes
        wanted, category = Code.of(block, "name" if by_name else "id"), Code.of(block, "category")
        if category.text not in Category.values:
            raise StackError(category.place, "the category is terraform or env.")
        chosen = next((one for one in usable if wanted.text == (one.name if by_name else one.pk)), None)
        if chosen is None:
            raise StackError(
                wanted.place, f"no variable set “{wanted.text}” belongs or applies to the project."
            )
        variables = chosen.variables.filter(category=category.text)
        found[block.labels[1]] = {
            variable.key: (variable.value, variable.sensitive) for variable in variables
        }
    return found
