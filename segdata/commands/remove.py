"""Delete a prepared dataset."""

import shutil
from typing import Any

from segdata.errors import UsageError, require_choice
from segdata.store.paths import dataset_folder, downloads_folder, prepared_names


def remove(dataset: str) -> dict[str, Any]:
    """Delete a prepared dataset and segdata's downloads for it. Sources and the Hub's cache stay."""
    from segdata.preparing.registry import builder_names
    from segdata.store.writing import delete

    folders = [folder for folder in (dataset_folder(dataset), downloads_folder(dataset)) if folder.exists()]
    if not folders:
        require_choice("dataset", dataset, builder_names() + prepared_names())
        raise UsageError(f"{dataset} is not prepared, so there is nothing to remove.")
    if dataset_folder(dataset) in folders:
        delete(dataset)
    shutil.rmtree(downloads_folder(dataset), ignore_errors=True)
    return {"dataset": dataset, "removed": [str(folder) for folder in folders]}


def render(result: dict[str, Any]) -> str:
    return "\n".join(f"Removed {folder}" for folder in result["removed"])
