#include "emulator/targets/static_qp.hpp"

namespace uroce::emulator {

StaticQp::StaticQp(NicHost& host, StaticRegions& regions, Bell& bell, QpConfig config,
                   unsigned lcore)
    : host_(host),
      regions_(regions),
      bell_(bell),
      config_(std::move(config)),
      lcore_(lcore),
      instance_(make_instance(config_)),
      metadata_(make_metadata(config_, config_.attributes.rq_psn)) {}

std::shared_ptr<QpInstance> StaticQp::make_instance(const QpConfig& config) {
  auto instance = std::make_shared<QpInstance>(config,
                                               qp::Setup{.type = config.type,
                                                         .qpn = config.qpn,
                                                         .pd = regions_.pd(config.pd),
                                                         .keys = &regions_.keys(lcore_),
                                                         .leniency = config.leniency,
                                                         .is_static = true},
                                               bell_);
  offer_receives(*instance, config);
  return instance;
}

std::optional<MetadataFolder> StaticQp::make_metadata(const QpConfig& config, Psn psn) const {
  if (config.metadata_dir.empty()) return std::nullopt;
  return MetadataFolder(config.metadata_dir, config.qpn, psn, regions_.named(config.region).region);
}

void StaticQp::start(Callback done) {
  host_.on_lcore(
      lcore_,
      [instance = instance_, attributes = config_.attributes,
       peer = config_.peer](transport::Engine& engine) {
        engine.add(instance->endpoint());
        engine.configure(instance->endpoint(), attributes, {.destination = peer});
      },
      [self = shared_from_this(), done = std::move(done)] {
        self->is_started_ = true;
        if (done) done();
      });
}

// One task swaps the two, so no frame finds the QP missing.
void StaticQp::restart(const QpConfig& config, Restart restart, Callback done) {
  messages();
  const std::shared_ptr<QpInstance> fresh = make_instance(config);
  if (config.metadata_dir != config_.metadata_dir || config.region != config_.region)
    metadata_ = make_metadata(config, expected_psn());
  retire(
      [old = instance_, fresh, restart, attributes = config.attributes,
       peer = config.peer](transport::Engine& engine) mutable {
        transport::Endpoint& before = old->endpoint();
        transport::Endpoint& after = fresh->endpoint();
        if (!restart.responder) attributes.rq_psn = before.expected_psn();
        if (!restart.requester) attributes.sq_psn = before.next_psn();
        if (!restart.responder) after.set_msn(before.msn());
        after.counters = std::exchange(before.counters, {});
        engine.remove(before);
        engine.add(after);
        engine.configure(after, attributes, {.destination = peer});
      },
      std::move(done));
  instance_ = fresh;
  config_ = config;
}

void StaticQp::end(Callback done) {
  has_ended_ = true;
  retire([old = instance_](transport::Engine& engine) { engine.remove(old->endpoint()); },
         std::move(done));
}

void StaticQp::retire(NicHost::Work work, Callback done) {
  retiring_.push_back(instance_);
  host_.on_lcore(lcore_, std::move(work), [self = shared_from_this(), done = std::move(done)] {
    self->messages();
    self->retiring_.pop_front();
    self->update_metadata();
    self->bell_.ring();
    done();
  });
}

void StaticQp::update_metadata() {
  if (metadata_ && is_started_ && retiring_.empty() && !has_ended_)
    metadata_->follow(expected_psn());
}

std::shared_ptr<StaticQp::Posting> StaticQp::begin_post(Post post) {
  auto posting =
      std::make_shared<Posting>(Posting{std::make_shared<Post>(std::move(post)), instance_});
  host_.resolve(
      {}, config_.peer, {}, [self = shared_from_this(), posting](int error, wire::Path path) {
        const auto let_post = [self, posting, error] {
          posting->route_error = error;
          self->bell_.ring();
        };
        const std::shared_ptr<QpInstance>& instance = posting->instance;
        instance->collect_sends();
        // While it sends, an earlier post has aimed it.
        if (error != 0 || instance != self->instance_ || self->has_ended_ || instance->is_sending())
          return let_post();
        path.traffic_class = static_cast<uint8_t>(self->config_.dscp << 2);
        path.source_port = wire::source_port_for(0, self->config_.qpn);
        self->host_.on_lcore(
            self->lcore_,
            [instance, path](transport::Engine& engine) { instance->aim(engine, path); }, let_post);
      });
  return posting;
}

bool StaticQp::advance(Posting& posting) {
  const std::shared_ptr<QpInstance>& instance = posting.instance;
  instance->collect_sends();
  if (instance != instance_ || has_ended_)
    return std::ranges::find(retiring_, instance) != retiring_.end();
  if (posting.route_error == 0 && instance->post_more(posting.post)) {
    host_.on_lcore(
        lcore_, [instance](transport::Engine& engine) { engine.doorbell(instance->endpoint()); });
  }
  return true;
}

const std::deque<Outcome>& StaticQp::messages() {
  if (!messages_) messages_ = std::make_unique<std::deque<Outcome>>();
  (retiring_.empty() ? instance_ : retiring_.front())->collect_receives(*messages_);
  return *messages_;
}

void StaticQp::forget_messages(size_t count) {
  count = std::min(count, messages().size());
  messages_->erase(messages_->begin(), messages_->begin() + static_cast<ptrdiff_t>(count));
  offer_receives(*instance_, config_);
}

void StaticQp::offer_receives(QpInstance& instance, const QpConfig& config) const {
  const size_t kept = messages_ ? messages_->size() : 0;
  instance.offer_receives(config.recv_depth - std::min<size_t>(kept, config.recv_depth));
}

}  // namespace uroce::emulator
