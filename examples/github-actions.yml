# Tests RDMA code on an ordinary runner. Copy it to .github/workflows/rdma.yml, put uroce's source
# in third_party/uroce (a submodule or a copy), and replace the two test steps with your own.
name: RDMA
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: debian:12
      # For the Python module's namespace. `uroce run` needs neither.
      options: --cap-add SYS_ADMIN --cap-add NET_ADMIN
    steps:
      - name: Install the tools
        run: |
          apt-get update
          apt-get install -y --no-install-recommends git ca-certificates gcc libc6-dev \
            libibverbs-dev python3-pytest python3-scapy

      - uses: actions/checkout@v4
        with:
          submodules: true

      - uses: actions/cache@v4
        id: cache
        with:
          path: third_party/uroce/build/package/uroce_*.deb
          key: uroce-${{ hashFiles('third_party/uroce/**', '!third_party/uroce/build/**') }}

      - name: Build uroce
        if: steps.cache.outputs.cache-hit != 'true'
        run: third_party/uroce/dev package

      - name: Install uroce
        run: apt-get install -y ./third_party/uroce/build/package/uroce_*.deb

      - name: Show the device
        run: uroce run -- ibv_devinfo

      # For a whole suite: uroce run -- make test || { uroce why; exit 1; }
      - name: Test a verbs program under loss
        run: /usr/share/uroce/examples/under-loss.sh

      - name: Test hand-made packets
        run: python3 -m pytest -p no:cacheprovider /usr/share/uroce/examples/test_with_scapy.py
