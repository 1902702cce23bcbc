import asyncio
import os

import pytest

import tenure
import tenure.testing
from waiting import PATIENCE


@pytest.fixture(scope="session")
def node():
    with tenure.testing.Node() as node:
        yield node


@pytest.fixture
def client(node):
    with tenure.Client(node.endpoint, environ={}) as client:
        yield client


@pytest.fixture
def run(node):
    async def main(scenario):
        async with tenure.AsyncClient(node.endpoint, environ={}) as client:
            await asyncio.wait_for(scenario(client), PATIENCE)

    return lambda scenario: asyncio.run(main(scenario))


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture(scope="session")
def server_address():
    def address(variable):
        if not os.environ.get(variable):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{variable} is not set")
        return os.environ[variable]

    return address
