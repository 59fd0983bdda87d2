"""The small files of a Hugging Face repository."""

from unrender import UnrenderError
from unrender_cli.core import extras, stdio

_LARGEST_DOWNLOAD = 16 << 20


class Repository:
    """A model on the Hub. After the Hub fails once, only the local cache is used, as in transformers."""

    def __init__(self, model: str) -> None:
        with extras.importing("models", "a model id"):
            from huggingface_hub.constants import HF_HUB_OFFLINE
        self._model = model
        self._failure = "HF_HUB_OFFLINE is set" if HF_HUB_OFFLINE else None
        self._has_warned = bool(HF_HUB_OFFLINE)

    def locate(self, name: str) -> str | None:
        """Return the path of a local copy of the file, or None if there is no such file."""
        import huggingface_hub as hub

        if self._failure is None:
            try:
                return self._download(name)
            except UnrenderError:
                raise
            except Exception as error:  # The library's errors share no base with those of its HTTP client.
                status = getattr(getattr(error, "response", None), "status_code", None)
                if status == 404 and not isinstance(error, hub.errors.RepositoryNotFoundError):
                    return None  # A mirror gives only the status.
                self._failure = " ".join(str(error).split())[:300]
        cached = hub.try_to_load_from_cache(self._model, name)
        if not isinstance(cached, str):
            return None
        if not self._has_warned:
            self._has_warned = True
            stdio.say(f"{self._model}: note: Hugging Face failed, so the cached files are used: {self._failure}")
        return cached

    def raise_failure(self) -> None:
        """Raise the Hub's earlier error, if any. Call this when a needed file was not found."""
        if self._failure is not None:
            cause = "this is not a file or a cached model, and it cannot be fetched from Hugging Face"
            raise UnrenderError(f"{self._model}: {cause}: {self._failure}")

    def _download(self, name: str) -> str:
        import huggingface_hub as hub

        if (hub.get_hf_file_metadata(hub.hf_hub_url(self._model, name)).size or 0) > _LARGEST_DOWNLOAD:
            raise UnrenderError(f"{self._model}: {name} is larger than {_LARGEST_DOWNLOAD >> 20} MiB")
        return hub.hf_hub_download(self._model, name)
