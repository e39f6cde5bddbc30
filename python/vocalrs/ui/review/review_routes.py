"""The HTTP routes of the review page."""

import io
import json
import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib.resources import files
from typing import Any

import matplotlib
import numpy as np
from PIL import Image
from tornado.ioloop import IOLoop
from tornado.web import RequestHandler

import vocalrs

from ..._base import checks
from ..._base.units import format_band, format_time, to_printable
from ...audio import add_context, resolve_offset
from ...audio.spectra import render_thumbnail
from ...batch.sampling import subsample_evenly
from ...calls import STATUSES, Status
from ...workflows.discovery.tiles import TileAxes
from ..player import encode_data_url, render_audio_player
from ..viewer.root_directory import RootDirectory
from .review import Label, Review, Tab

_TILE_SHAPE_PX = (96, 128)
_MAX_TILE_COUNT = 400
_MAX_PLAYBACK_S = 60
_MAX_CURVE_POINTS = 400
_PALETTE = matplotlib.colormaps["magma"](np.arange(256), bytes=True)[:, :3].tobytes()

Response = dict[str, Any]
TabFields = Sequence[Any]


class ReviewApi:
    """The handlers of the routes in `_HANDLERS`. The page identifies a call by its row index.

    An action takes the fields of `Tab` as `tab`.
    """

    def __init__(self, review: Review, root_directory: RootDirectory) -> None:
        self._review, self._root_directory = review, root_directory
        self._axes_by_label: dict[Label, TileAxes] = {}

    def handle_request(self, route: str, arguments: dict[str, Any]) -> Response:
        """Call the handler of `route`. Any exception becomes the response's "error"."""
        try:
            checks.check_known_names([route], _HANDLERS, "route")
            return _HANDLERS[route](self, **arguments) or {}
        except vocalrs.VocalrsError as error:
            return {"error": to_printable(self._root_directory.strip_root(str(error)))}
        except Exception as error:
            logging.getLogger(__name__).exception("the review failed")
            return {"error": f"the review failed with {error!r}; please report it"}

    def get_groups(self) -> Response:
        return {
            "groups": self._review.count_by_label(),
            "output": self._root_directory.format_relative_path(self._review.output),
            "default_order": self._review.default_order,
        } | self.get_progress()

    def get_progress(self) -> Response:
        return {
            "ready": self._review.prepared_fraction,
            "failure": self._root_directory.strip_root(self._review.failure),
        }

    def get_rows(self, label: Label, order: str, hides_checked: bool) -> Response:
        review, revision = self._review, self._review.revision
        if label not in self._axes_by_label:
            # Use only the best hits, so that many false positives cannot determine the axes.
            best_rows = review.get_sorted_rows(label, "best", False)[:500]
            self._axes_by_label[label] = TileAxes.from_calls([review.calls[i] for i in best_rows])
        duration_s, band = self._axes_by_label[label]
        axes_text = f"Each tile is {format_time(duration_s)} by {format_band(band)}"
        rows = review.get_sorted_rows(label, order, hides_checked)
        return {"rows": rows, "axes": axes_text, "revision": revision}

    def get_tiles(self, label: Label, rows: list[int]) -> Response:
        # Read the revision first, so that the tiles are at least as new as it.
        revision = self._review.revision
        tiles = [
            self._build_tile(row, self._axes_by_label[label])
            for row in self._check_rows(rows[:_MAX_TILE_COUNT])
        ]
        return {"tiles": tiles, "revision": revision}

    def judge(self, rows: list[int], status: Status, tab: TabFields = ()) -> Response:
        checks.make_choice_check(*STATUSES)("status", status)
        return {"skipped_count": self._review.judge(self._check_rows(rows), status, Tab(*tab))}

    def accept_unchecked(self, rows: list[int], tab: TabFields = ()) -> Response:
        return {"skipped_count": self._review.accept_unchecked(self._check_rows(rows), Tab(*tab))}

    def relabel(self, rows: list[int], name: str, tab: TabFields = ()) -> Response:
        return {
            "skipped_count": self._review.relabel(
                self._check_rows(rows), _check_label(name), Tab(*tab)
            )
        }

    def rename(self, label: Label, name: str, confirms: bool, tab: TabFields = ()) -> Response:
        return {
            "skipped_count": self._review.rename(label, _check_label(name), confirms, Tab(*tab))
        }

    def reject_type(self, label: Label, tab: TabFields = ()) -> Response:
        return {"skipped_count": self._review.reject_type(label, Tab(*tab))}

    def split(self, label: Label, tab: TabFields = ()) -> Response:
        return {"name": self._review.split(label, Tab(*tab))}

    def undo(self, tab: TabFields = ()) -> Response:
        rows = self._review.undo(Tab(*tab))
        return {"row": rows[0], "label": self._review.calls[rows[0]].label}

    def retrain(self) -> None:
        self._review.retrain()

    def get_curve(self, label: Label, precision: float) -> Response:
        checks.check_probability("precision", precision)
        if (curve := self._review.fit_precision_curve(label)) is None:
            return {"text": "No threshold yet. Check some calls, in the order of a sample."}
        indices = subsample_evenly(range(len(curve.scores)), _MAX_CURVE_POINTS)
        points = {
            name: getattr(curve, name)[indices].tolist()
            for name in ("scores", "precision", "low", "high")
        }
        if (index := curve.find_threshold_index(precision)) is None:
            threshold, cause = None, curve.explain_missing_threshold(precision)
            text = f"No threshold yet, from {curve.checked:,} checked: {cause}."
        else:
            threshold = float(curve.scores[index])
            score, hit_count, interval, loss = curve.format_threshold(index)
            text = (
                f"From {score}, {interval} of {hit_count} hits are right, by {curve.checked:,}"
                f" checked. That loses {loss} of the confirmed calls."
            )
        text = f"{text} {curve.format_advice(precision)}"
        return {"curve": points, "threshold": threshold, "text": text}

    def get_sound(self, row: int) -> Response:
        call = self._review.calls[self._check_rows([row])[0]]
        if resolve_offset(call) - call.onset > _MAX_PLAYBACK_S:
            raise vocalrs.OptionError("this call is too long to play here; open it in the viewer")
        return {
            "player": render_audio_player(
                vocalrs.listen(add_context(call, 0.5), method="expansion"), "autoplay"
            )
        }

    def _check_rows(self, rows: list[int]) -> list[int]:
        return [
            checks.make_integer_check(0, len(self._review.calls) - 1)("row", row) for row in rows
        ]

    def _build_tile(self, row: int, axes: TileAxes) -> Response:
        call = self._review.calls[row]
        location = to_printable(
            f"{self._root_directory.format_relative_path(call.file)} at {call.onset:.3f} s"
        )
        tile: Response = {
            "row": row,
            "label": call.label,
            "status": call.status,
            "location": location,
        }
        tile["score"] = self._review.get_score(row)
        try:
            box = vocalrs.Call(
                call.file,
                call.onset,
                call.offset,
                channel=call.channel,
                time_expansion=call.time_expansion,
            )
            tile["image"] = _render_thumbnail(box, axes)
            low, high = np.clip(
                (np.array(call.band) - axes.band_hz[0]) / np.diff(axes.band_hz), 0, 1
            )
            tile["box"] = [min((resolve_offset(call) - call.onset) / axes.duration_s, 1), low, high]
        except vocalrs.VocalrsError as error:
            tile["error"] = to_printable(self._root_directory.strip_root(str(error)))
        return tile


# review.js posts to /review/ROUTE, with the handler's parameters as the keys of a JSON object.
_HANDLERS: dict[str, Callable[..., Response | None]] = {
    "groups": ReviewApi.get_groups,
    "progress": ReviewApi.get_progress,
    "rows": ReviewApi.get_rows,
    "tiles": ReviewApi.get_tiles,
    "judge": ReviewApi.judge,
    "accept_unchecked": ReviewApi.accept_unchecked,
    "relabel": ReviewApi.relabel,
    "rename": ReviewApi.rename,
    "reject_type": ReviewApi.reject_type,
    "split": ReviewApi.split,
    "undo": ReviewApi.undo,
    "retrain": ReviewApi.retrain,
    "curve": ReviewApi.get_curve,
    "sound": ReviewApi.get_sound,
}


def _check_label(label: str) -> str:
    checks.check_string("the label", label)
    if not (label := label.strip()):
        raise vocalrs.OptionError("type a label first")
    return label


@lru_cache(maxsize=2000)
def _render_thumbnail(call: vocalrs.Call, axes: TileAxes) -> str:
    image = Image.fromarray(render_thumbnail(call, *axes, _TILE_SHAPE_PX))
    image.putpalette(_PALETTE)
    image.save(buffer := io.BytesIO(), "png", compress_level=0)
    return encode_data_url("image/png", buffer.getvalue())


def build_routes(
    review: Review, root_directory: RootDirectory
) -> list[tuple[str, type[RequestHandler]]]:
    api, get_resource = ReviewApi(review, root_directory), files(__package__).joinpath

    def create_file_handler(name: str, media_subtype: str) -> type[RequestHandler]:
        class FileHandler(RequestHandler):
            def get(self) -> None:
                self.set_header("Content-Type", f"text/{media_subtype}; charset=utf-8")
                self.finish(get_resource(name).read_bytes())

        return FileHandler

    class ApiHandler(RequestHandler):
        async def post(self, route: str) -> None:
            def compute_response() -> str:
                return json.dumps(api.handle_request(route, json.loads(self.request.body)))

            self.set_header("Content-Type", "application/json")
            # Run on a worker thread, so that retraining does not block other requests.
            await self.finish(await IOLoop.current().run_in_executor(None, compute_response))

    return [
        ("/review", create_file_handler("review.html", "html")),
        ("/review.js", create_file_handler("review.js", "javascript")),
        ("/review.css", create_file_handler("review.css", "css")),
        (r"/review/(\w+)", ApiHandler),
    ]
