# An image whose commands have an RDMA device. It needs no privilege, and no device of the host's.
#
#   docker build -t uroce .
#   docker run --rm uroce ibv_devinfo
#   docker build --target archive --output . .     # only the portable archive
FROM debian:12 AS build
COPY . /source
RUN /source/dev archive
RUN mkdir /opt/uroce && tar -xzf /source/build/package/uroce-*.tar.gz --strip-components=1 -C /opt/uroce

FROM scratch AS archive
COPY --from=build /source/build/package/uroce-*.tar.gz /

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ibverbs-providers ibverbs-utils rdmacm-utils \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/uroce /opt/uroce
ENV PATH=/opt/uroce/bin:$PATH
ENV PYTHONPATH=/opt/uroce/lib/python
ENTRYPOINT ["uroce", "run", "--"]
CMD ["bash"]
