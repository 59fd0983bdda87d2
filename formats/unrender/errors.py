"""Errors of the caller. A model's malformed output gives a diagnostic, never an exception."""


class UnrenderError(ValueError):
    """The base of every error that the library raises on purpose. Its text is fit to show to a user."""


class UnknownFormatError(UnrenderError):
    """No format, engine's parser or model goes by this name."""


class SpecError(UnrenderError):
    """A spec does not follow the schema."""


class ToolsError(UnrenderError):
    """The tools are not a list of tool definitions."""


class TemplateError(UnrenderError):
    """A chat template cannot be compiled, or refuses a conversation."""


class RenderError(UnrenderError):
    """A message is malformed, or holds something that the format cannot carry."""


class LimitError(UnrenderError):
    """The input is larger than a stated limit."""


class SpecWarning(UserWarning):
    """A spec loads, but has a key that does nothing."""
