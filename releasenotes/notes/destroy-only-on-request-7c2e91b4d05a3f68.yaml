---
features:
  - |
    ``magnum-capi repair`` brings a cluster's rows and record back in line with what runs, and
    ``magnum-capi forget`` lets Magnum's delete finish for a cluster that cannot be cleaned up.
  - |
    The cloud's reason for refusing a server reaches the tenant, and the server is asked for again
    after a growing pause, whether or not healing is on.
  - |
    A stalled upgrade can be corrected or taken back, and a create that has timed out completes
    once its nodes are ready.
upgrade:
  - |
    The record has format 2, which version 0.1 cannot read, so there is no way back. Upgrade all
    conductors together:

    1. Run ``kubectl apply -f etc/management.yaml``. The driver now watches OpenStackServers, lists
       Events and deletes Machines whose servers were refused.
    2. Let running cluster deletes finish, and stop every conductor. One of version 0.1 that keeps
       running would report migrated clusters as ``UNKNOWN``, and fail the requests that reach it.
    3. Install the package on every API and conductor host. ``magnum-capi diff CLUSTER`` now shows
       what the migration will write.
    4. Start the conductors. The first poll migrates each cluster, and changes no node and no
       add-on. An upgrade that was running goes on.
  - |
    An upgrade keeps what its template does not mention. To turn a setting off, a template now says
    so: set the label to ``false`` or to nothing, or set a proxy or ``insecure_registry`` to
    ``none``.
  - |
    An upgrade also keeps the releases and values that ``addons_file`` no longer mentions. To remove
    a release, write ``NAME: {enabled: false}``. To remove a value, set it to ``null``.
  - |
    A changed add-on template in ``template_dir`` reaches a cluster at its next upgrade, and no
    longer at the next poll.
  - |
    Polls no longer remove nodes that were added by hand, or that exceed a group's maximum when
    another scaler hands it back. Health reports them, and a resize removes them.
  - |
    A shrink, or an edit that does more than raise bounds, fails with its reason if the management
    cluster is down. Repeat it afterwards.
  - |
    If you delete a cluster's Cluster object or namespace by hand, its delete in Magnum now fails.
    Run ``magnum-capi forget``.
  - |
    The commands refuse a config file that starts with a byte order mark, as Magnum itself does.
    Save it without one.
fixes:
  - |
    Restoring Magnum's database, a record or a Secret no longer deletes, shrinks or rolls a group,
    uninstalls a release or revokes the credential in use.
  - |
    A delete no longer reports success for a cluster that is on another management cluster, or that
    belongs to another driver.
  - |
    A paused Cluster is left alone, a deleted control plane is never made anew, and an unexpected
    error makes health ``UNKNOWN``.
  - |
    Calico's CRDs stay when Calico is moved below 3.32.
  - |
    Flux retries a release that keeps failing ever less often, so that it cannot keep other
    clusters' releases waiting.
  - |
    ``magnum-capi orphans`` leaves out the clusters of another Magnum.
