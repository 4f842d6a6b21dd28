import pytest

from tests.parity.cases import INDEX, SEED
from tests.support import standin

TESTED = {
    *("load_audio", "resample", "whisper_mel", "mel24", "fbank", "speech_tokens", "prompt"),
    *("sampling", "lm", "flow_noise", "flow_encoder", "flow_estimator", "flow"),
    *("hift_f0", "hift_source", "hift_decode", "hift", "token2wav", "tts"),
}
# Streaming differs from the original's on purpose: see docs/verification.md.
NOT_BINDING = {"hand_over", "lm_stream_text"}


def test_no_kind_of_case_goes_untested():
    assert {case["kind"] for case in INDEX["cases"].values()} <= TESTED | NOT_BINDING


@pytest.mark.parametrize(
    ("config", "part"), [(c, part) for c, parts in INDEX["weights"].items() for part in parts]
)
def test_the_generated_weights_are_those_of_the_set(config, part):
    assert standin.digest(part, config, SEED) == INDEX["weights"][config][part]
