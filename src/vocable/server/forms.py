"""A voice that is uploaded as a multipart form."""

import asyncio
from http import HTTPStatus
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from vocable.errors import InputError
from vocable.server.fields import Fields
from vocable.server.refusals import RefusalError
from vocable.server.settings import BODY_TIMEOUT_S, MAX_BODY_BYTES

_FILE_NAMES = "audio", "audio_sample", "ref_audio"  # the second is OpenAI's
_SWITCHES = {"true": True, "false": False}
_MALFORMED = ValueError, LookupError, RuntimeError, AssertionError, HttpProcessingError


async def read_form(request: web.Request) -> tuple[Fields, bytes]:
    """The fields as JSON would give them, and the file."""
    form = await _parts(request)
    file = next((form[name] for name in _FILE_NAMES if name in form), None)
    if not isinstance(file, web.FileField):
        raise InputError("The form needs a file called 'audio', as in: curl -F audio=@clip.wav")
    overwrite = str(form.get("overwrite", "false")).lower()
    values = {
        "name": form.get("name"),
        "ref_text": form.get("transcript", form.get("ref_text")),
        "overwrite": _SWITCHES.get(overwrite, overwrite),
    }
    if not isinstance(values["ref_text"], str | None):
        raise InputError("The form's transcript must be text, not a file.")
    return Fields(values), await asyncio.to_thread(file.file.read)


async def _parts(request: web.Request) -> Any:
    too_large = RefusalError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"The form has over {MAX_BODY_BYTES >> 20} MiB, or too many fields.",
    )
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            return await request.post()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        message = f"The form did not arrive within {BODY_TIMEOUT_S} s."
        raise RefusalError(HTTPStatus.REQUEST_TIMEOUT, message) from None
    except (*_MALFORMED, web.RequestPayloadError):
        raise InputError("The body is not a well-formed multipart form.") from None
