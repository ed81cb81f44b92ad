"""The routes. Each is a few lines over the Python call of the same name."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from importlib.metadata import version
from importlib.resources import files
from typing import Annotated, Any

import pandas as pd
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from mmkg.api.model import Model
from mmkg.server import bodies
from mmkg.server.bodies import keywords
from mmkg.text import records
from mmkg_datasets.errors import InputError
from mmkg_encoders.cache import bypassed
from mmkg_encoders.errors import EncoderError

_STATIC = files("mmkg.server") / "static"
_GUARDS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}
Text = Annotated[str, Query(max_length=2000)]


def application(model: Model, hosts: list[str]) -> FastAPI:
    app = FastAPIOffline(redoc_url=None, title="mmkg", version=version("mmkg"), description=repr(model).strip("<>"))
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=bodies.MOST_BYTES)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.mount("/static", StaticFiles(directory=str(_STATIC)))
    # One request at a time has all the cores, which also bounds the memory.
    in_turn = partial(_on_worker, ThreadPoolExecutor(1))
    _questions(app, model, in_turn)
    _explorer(app, model, in_turn)
    return app


def _on_worker(worker: ThreadPoolExecutor, route: Callable[..., Any]) -> Callable[..., Awaitable[Response]]:
    def answer(given: dict[str, Any]) -> Response:
        try:
            with bypassed():  # what clients send is not kept
                result = route(**given)
        except (InputError, EncoderError) as error:
            return JSONResponse({"detail": str(error)}, 400, _GUARDS)
        if isinstance(result, Response):
            return result
        return JSONResponse(records(result) if isinstance(result, pd.DataFrame) else result, headers=_GUARDS)

    @wraps(route)
    async def waiting(**given: Any) -> Response:
        return await asyncio.get_running_loop().run_in_executor(worker, answer, given)

    return waiting


async def _invalid(_: Request, error: Any) -> Response:
    """FastAPI's own answer repeats the input, which may be megabytes."""
    problems = [f"{'.'.join(ascii(part)[:60] for part in one['loc'])}: {one['msg']}" for one in error.errors()[:3]]
    return JSONResponse({"detail": "; ".join(problems).replace("'", "")}, 422, _GUARDS)


def _limit(answers: int, explain: bool = False) -> None:
    if answers > (most := bodies.MOST_EXPLAINED if explain else bodies.MOST_ANSWERS):
        raise InputError(f"This asks for {answers:,} answers, and the limit is {most:,}. Split the request.")


def _questions(app: FastAPI, model: Model, in_turn: Callable[..., Any]) -> None:
    @app.post("/predict", tags=["questions"])
    @in_turn
    def predict(body: bodies.Predict) -> Any:
        """Given two of head, relation and tail, the best new choices for the third. A new entity may be the head."""
        _limit(body.top * len(body.queries or [0]), body.explain)
        with keywords(body) as given:
            return model.predict(**given)

    @app.post("/similar", tags=["questions"])
    @in_turn
    def similar(body: bodies.Similar) -> Any:
        """The entities nearest to a known or a new one."""
        with keywords(body) as given:
            return model.similar(**given)

    @app.post("/types", tags=["questions"])
    @in_turn
    def types(body: bodies.Types) -> Any:
        """The likeliest types of known entities, or of a new one."""
        _limit(body.top * len(body.entities))
        with keywords(body) as given:
            return model.with_type_classifier().predict_types(**given)

    @app.post("/check", tags=["questions"])
    @in_turn
    def check(body: bodies.Check) -> Any:
        """How likely each triple is true."""
        _limit(len(body.triples), body.explain)
        return model.check(**dict(body))

    @app.post("/embed", tags=["questions"])
    @in_turn
    def embed(body: bodies.Embed) -> Any:
        """Vectors of new entities, by the labels that you give them."""
        new = body.entities
        owners = [label for label, one in new.items() for _ in one.images]
        links = [[end or label for end in link] for label, one in new.items() for link in one.links]
        _limit(len(links) * 10)
        kinds = {"descriptions": "description", "types": "has_types", "attributes": "has_attributes"}
        side: Any = {kind: {x: v for x, one in new.items() if (v := getattr(one, key))} for kind, key in kinds.items()}
        with bodies.as_files([content for one in new.values() for content in one.images]) as paths:
            vectors = model.embed(images=list(zip(owners, paths, strict=True)), links=links, **side)
        return {"labels": vectors.index.tolist(), "vectors": vectors.to_numpy().tolist()}


def _explorer(app: FastAPI, model: Model, in_turn: Callable[..., Any]) -> None:
    page = (_STATIC / "index.html").read_bytes()

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return Response(page, media_type="text/html", headers=_GUARDS)

    @app.get("/model", tags=["explorer"])
    @in_turn
    def about() -> Any:
        """What the model is."""
        options = model.options
        return {"scorer": options.scorer, "views": options.views, "entities": len(model), "relations": model.relations}

    @app.get("/search", tags=["explorer"])
    @in_turn
    def search(q: Text = "", top: Annotated[int, Query(ge=1, le=100)] = 8) -> Any:
        """The entities whose name or label holds the text."""
        return model.search(q, top=top)

    @app.get("/entity", tags=["explorer"])
    @in_turn
    def entity(label: Text) -> Any:
        """What the model holds of an entity, its neighbours, and its likeliest new facts."""
        return model.describe(label)

    @app.post("/entity", tags=["explorer"])
    @in_turn
    def new_entity(body: bodies.NewEntity) -> Any:
        """The same for a new entity, with its likeliest types. It is not kept."""
        with keywords(body) as given:
            return model.describe(**given)

    @app.get("/thumbnail", tags=["explorer"], response_class=Response)
    @in_turn
    def thumbnail(label: Text, number: Annotated[int, Query(ge=0)] = 0) -> Any:
        """One of the model's own thumbnails, as JPEG."""
        if label not in model or number >= len(pictures := model.thumbnails(label)):
            raise HTTPException(404, "The model has no such thumbnail.")
        return Response(pictures[number], media_type="image/jpeg", headers=_GUARDS)
