"""A cluster's container, as a member of its project sees it."""


class Container:
    def __init__(self, cluster):
        self._session = cluster.user.session
        root = self._session.get_endpoint(service_type="object-store", interface="public")
        self._url = f"{root}/{cluster.names.backups}"

    def snapshots(self):
        answer = self._session.get(self._url, headers={"Accept": "text/plain"}, raise_exc=False)
        return [name for name in answer.text.split() if name.endswith(".enc")]

    def get(self, name):
        return self._session.get(f"{self._url}/{name}").content

    def put(self, name, content):
        self._session.put(f"{self._url}/{name}", data=content)

    def delete(self, name):
        self._session.delete(f"{self._url}/{name}")
