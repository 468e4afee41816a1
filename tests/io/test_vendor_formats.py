import pytest
from numpy.testing import assert_allclose

from tests.io.camera_files import read_content
from tests.io.vendor_files import SAMPLES, build_edevis
from undersight import FormatError


@pytest.mark.parametrize("name", SAMPLES)
def test_vendor_reader_returns_values_unit_and_times(tmp_path, name):
    sample = SAMPLES[name]
    recording = read_content(tmp_path, sample.data, name)
    assert_allclose(recording.frames[:], sample.frames, rtol=0, atol=1e-3)
    assert recording.unit == sample.unit
    assert not any("plain picture" in warning for warning in recording.warnings)
    if sample.times:
        assert_allclose(recording.times, sample.times, atol=1e-6)


@pytest.mark.parametrize("name", ["a.is2", "a.ats"])
def test_vendor_reader_applies_emissivity(tmp_path, name):
    stored = read_content(tmp_path, SAMPLES[name].data, name).frames[0]
    overridden = read_content(tmp_path, SAMPLES[name].data, "b" + name, emissivity=0.7).frames[0]
    assert (abs(overridden - stored) > 0.5).all()


def test_edevis_rejects_fourier_images(tmp_path):
    with pytest.raises(FormatError, match="complex Fourier images"):
        read_content(tmp_path, build_edevis(13).data, "a.di")
