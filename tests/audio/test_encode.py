import os
import wave

import av
import numpy as np
import pytest

from vocable.audio.decode import decode
from vocable.audio.encode import (
    _BLOCK_SAMPLES,
    EXTENSIONS,
    StreamEncoder,
    check_destination,
    pcm16,
    save,
    streaming_wav_header,
    to_bytes,
    writer,
)
from vocable.errors import InputError, VocableError

RATE = 24_000


def tone(rate=RATE):
    """Three seconds of 440 Hz that 16 bits hold exactly."""
    return np.rint(16384 * np.sin(2 * np.pi * 440 * np.arange(3 * rate) / rate)) / 32768


@pytest.fixture(params=EXTENSIONS)
def path(request, tmp_path):
    return tmp_path / f"speech{request.param}"


@pytest.mark.parametrize("rate", [8000, 22_050, RATE, 44_101])
def test_round_trip(path, rate):
    save(path, tone(rate), rate)
    samples, decoded_rate = decode(path)
    if path.suffix in (".wav", ".flac"):
        np.testing.assert_array_equal(samples, tone(rate))
    assert len(samples) / decoded_rate == pytest.approx(3, abs=2048 / rate)  # two AAC frames
    assert samples.std() == pytest.approx(tone().std(), rel=0.1)
    assert np.abs(np.fft.rfft(samples, decoded_rate)).argmax() == 440
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("extension", "codec"),
    [(".FLAC", "flac"), (".Mp3", "mp3"), (".opus", "opus"), (".ogg", "opus"), (".M4A", "aac")],
)
def test_the_extension_picks_the_codec_in_any_case(tmp_path, extension, codec):
    path = str(tmp_path / f"speech{extension}")
    save(path, tone(), RATE)
    with av.open(path) as container:
        assert container.streams.audio[0].codec.canonical_name == codec


def test_pieces_equal_the_whole_and_appear_only_at_the_end(path):
    samples = np.tile(tone(), 4)
    assert len(samples) > _BLOCK_SAMPLES
    with writer(path, RATE) as file:
        for piece in np.split(samples, [0, 1, 777, 50_000]):
            file.write(piece)
        assert not path.exists()
    whole = path.with_stem("whole")
    save(whole, samples, RATE)
    np.testing.assert_array_equal(decode(path)[0], decode(whole)[0])


def test_no_samples_still_make_a_file(path):
    save(path, np.zeros(0), RATE)
    assert path.is_file()


def test_wav_is_16_bit_mono(tmp_path):
    save(tmp_path / "speech.wav", tone(), RATE)
    with wave.open(str(tmp_path / "speech.wav")) as file:
        assert file.getparams()[:4] == (1, 2, RATE, 3 * RATE)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("the caller's own")])
def test_a_failed_block_keeps_the_old_file_and_its_own_error(path, error):
    def write_and_fail():
        with writer(path, RATE) as file:
            file.write(tone())
            raise error

    path.write_bytes(b"old")
    with pytest.raises(type(error)) as caught:
        write_and_fail()
    assert caught.value is error
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize("duration_s", [1, 30])
def test_running_out_of_space_is_one_line_and_leaves_nothing(path, duration_s):
    resource = pytest.importorskip("resource")
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, duration_s * RATE)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(VocableError, match=r"Cannot write .*speech.*File too large"):
            save(path, samples, RATE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("speech.txt", r"must end in one of \.wav"),
        ("speech", "must end in"),
        ("absent/speech.wav", "folder does not exist"),
        ("folder.wav", "is a folder"),
        ("null\0.wav", "null character"),
    ],
)
def test_bad_destinations(tmp_path, name, message):
    (tmp_path / "folder.wav").mkdir()
    with pytest.raises(InputError, match=message):
        check_destination(tmp_path / name)


def test_an_unwritable_folder(tmp_path, monkeypatch):
    tmp_path.chmod(0o500)
    if os.access(tmp_path, os.W_OK):  # root may write anywhere
        monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    with pytest.raises(InputError, match="not writable"):
        check_destination(tmp_path / "speech.wav")


def test_pcm16_rounds_and_clips():
    pcm = pcm16(np.array([-2, -1, -0.6 / 32768, 0.4 / 32768, 0.5, 1, 2]))
    assert np.frombuffer(pcm, "<i2").tolist() == [-32768, -32768, -1, 0, 16384, 32767, 32767]


@pytest.mark.parametrize("samples", [np.array([0, np.nan]), np.zeros((2, 5))])
def test_pcm16_refuses_what_would_become_noise(samples):
    with pytest.raises(InputError, match="one channel of finite samples"):
        pcm16(samples)


def test_a_streamed_wav_differs_from_a_saved_one_only_in_its_sizes(tmp_path):
    save(tmp_path / "speech.wav", tone(), RATE)
    expected = bytearray((tmp_path / "speech.wav").read_bytes())
    expected[4:8] = expected[40:44] = b"\xff" * 4
    assert streaming_wav_header(RATE) + pcm16(tone()) == expected


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "opus", "aac"])
def test_a_stream_can_be_heard_from_its_first_piece_and_loses_nothing(format):
    encoder = StreamEncoder(format, RATE)
    parts = [encoder.encode(piece) for piece in np.split(tone(), 10)]
    assert all(parts)
    first, rate = decode(parts[0])
    assert len(first) / rate > 0.1
    samples, rate = decode(b"".join([*parts, encoder.finish()]))
    assert 3 <= len(samples) / rate < 3.1
    assert np.abs(np.fft.rfft(samples, rate)).argmax() == 440


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "aac"])  # Ogg has a random serial number
def test_whole_bytes_are_those_of_a_file(tmp_path, format):
    save(path := tmp_path / f"speech.{format}", tone(), RATE)
    assert to_bytes(tone(), RATE, format) == path.read_bytes()


@pytest.mark.parametrize("format", ["mp3", "opus"])
@pytest.mark.parametrize("bit_rate", [32_000, 128_000])
def test_a_lossy_codec_heeds_the_bit_rate(format, bit_rate):
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, 2 * 48_000)
    encoder = StreamEncoder(format, 48_000, bit_rate)
    streamed = encoder.encode(samples) + encoder.finish()
    for data in streamed, to_bytes(samples, 48_000, format, bit_rate):
        assert 8 * len(data) / 2 == pytest.approx(bit_rate, rel=0.4)  # Ogg's pages count too
