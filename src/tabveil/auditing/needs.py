"""What a figure needs of the options and of the data."""

from enum import StrEnum

from tabveil.auditing.options import AuditOptions


class Need(StrEnum):
    """Each is told in these words if it is not met. Of several, the first is."""

    LINKS = "It is for linked tables, or for one table of histories with --person and --order."
    PAIRED = "It is for a release of tabveil hide: give --paired."
    SYNTHETIC = "It is for synthetic tables: a paired release has everyone's own row by design."
    SENSITIVE = "It needs a column to guess: give --sensitive."
    HOLDOUT = "It needs real rows that the release never saw: give --holdout, from tabveil split."
    TARGET = "It needs a column to predict: give --target."
    ANALYSIS = "It needs an analysis: give --analysis, or [analyses.NAME] in --schema."
    SURVIVAL = 'It needs an analysis with model = "survival" in --schema.'
    RULES = "It needs [rules], asked_if or derived in --schema."
    ROWS = "A table of the release has no rows."
    WHOLE_DATA = "A sample of the real or the released data may understate it."
    WHOLE_RELEASE = "A sample of the rows or people may understate it."
    ALL_KEYS = "Only the keys of a sample of the people were checked."


def unmet_by(options: AuditOptions, has_holdout: bool) -> list[Need]:
    tables = options.tree.tables.values() if options.tree else ()
    schemas = [options.schema, *(x.schema for x in tables)]
    analyses = [analysis for schema in schemas for analysis in schema.analyses]
    logic = (x.asked_if or x.derived for schema in schemas for x in schema.columns.values())
    met = {
        Need.LINKS: options.is_linked,
        Need.PAIRED: options.paired,
        Need.SYNTHETIC: not options.paired,
        Need.SENSITIVE: options.sensitive,
        Need.HOLDOUT: has_holdout,
        Need.TARGET: options.target is not None,
        Need.ANALYSIS: analyses or options.formulas,
        Need.SURVIVAL: any(x.time for x in analyses) or any("Surv" in x for x in options.formulas),
        Need.RULES: options.reaching or any(x.rules for x in schemas) or any(logic),
    }
    return [need for need, is_met in met.items() if not is_met]
