from tests.table.row import complexes, real
from tests.table.shape import shared

ROWS = [
    shared("fft", lambda xp, x: xp.fft.fft(x, 5, -2, "ortho"), real(3, 2)),
    shared("ifftn", lambda xp, x: xp.fft.fftshift(xp.fft.ifftn(x)), complexes(2, 3, 2, 2)),
    shared("rfftn", lambda xp, x: xp.fft.rfftn(x, (2, 4), (1, 0)), real(3, 3)),
    shared("irfftn", lambda xp, x: xp.fft.irfftn(x), complexes(2, 3)),
    shared("hfft", lambda xp, x: xp.fft.hfft(x, 5, norm="forward"), complexes(2, 3)),
    shared("fft-empty", lambda xp, x: xp.fft.ifft(xp.fft.rfft(x)), real(0, 3)),
]
