"""How a run was trained, in the sentences of a methods paragraph."""

from ..reporting.labels import ENDINGS
from .recipe import Recipe
from .run_folder import RunFolder


def schedule_of(recipe: Recipe) -> str:
    """The optimiser and its settings, as far as the config states them plainly."""
    config, words = recipe.config, {"learning_rate": "a peak learning rate of", "batch_size": "a batch size of"}
    optimizer = config.get("optimizer")
    stated = [optimizer["_target_"].rpartition(".")[2]] if isinstance(optimizer, dict) else []
    stated += [f"{text} {config[name]:g}" for name, text in words.items() if isinstance(config.get(name), int | float)]
    listed = " and ".join(filter(None, (", ".join(stated[:-1]), *stated[-1:])))
    return f"for at most {recipe['epochs']} epochs" + f" with {listed}" * bool(stated)


def trained_how(run: RunFolder) -> str:
    record, recipe = run.record(), Recipe.read(run.root, "train.json")
    kept = "The last epoch was kept."
    if count := record["cases"]["validation"]:
        end, _, score = str(recipe["best_epoch"]).partition("_")
        rule = f"{end} {ENDINGS.get(score, score.replace('_', ' '))}"
        kept = f"Epoch {record['best_epoch']} was kept, by the {rule} on {count} validation cases of other patients."
    first = " Before that, half of its pretrained encoder was tuned on the training cases." * ("tuned" in record)
    return f"It was trained {schedule_of(recipe)}.{first} The training data was: {record['trained_on']}. {kept}"
