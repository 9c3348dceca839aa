# Tests RDMA code on an ordinary runner. Copy it to .github/workflows/rdma.yml, put uroce's address
# in place of OWNER/uroce, and replace the test steps with your own.
name: RDMA
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4

      - name: Install what the tests need
        run: |
          sudo apt-get update
          sudo apt-get install -y ibverbs-utils libibverbs-dev python3-pytest python3-scapy
          # Only the Python module needs this, for its network namespace.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      # It builds uroce once, and caches it. With `archive: URL` it builds nothing.
      - uses: OWNER/uroce@main
        id: uroce

      - name: Show the device
        run: ibv_devinfo

      - name: Test a verbs program under loss
        working-directory: ${{ steps.uroce.outputs.folder }}/share/uroce/examples
        run: ./under-loss.sh

      - name: Test hand-made packets
        working-directory: ${{ steps.uroce.outputs.folder }}/share/uroce/examples
        run: /usr/bin/python3 -m pytest test_with_scapy.py

      - name: Say what the device refused
        if: failure() && steps.uroce.outcome == 'success'
        run: uroce why
