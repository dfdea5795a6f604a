description: Python operators built on kopf.

rules:
  - name: kopf-handler-failed
    match:
      - message: '^(?:\[(?<object>[^\]]+)\] )?(?:Handler|Timer|Daemon) ''(?<controller>[^''/]+)[^'']*'' (?:failed (?:temporarily|permanently|with an exception)|has timed out|has exceeded)'
        logger: '^(?:kopf|$)'
    object: $object
    record:
      - metric: controller_reconcile_errors_total
    examples:
      - log: |
          [2025-04-12 09:15:02,000] kopf.objects         [ERROR   ] [shop/c1] Handler 'cart/spec' failed with an exception. Will retry.
          Traceback (most recent call last):
            File "cart.py", line 9, in cart
          KeyError: 'size'
          [2025-04-12 09:15:02,000] kopf.objects         [ERROR   ] [shop/c2] Handler 'cart' failed temporarily: not ready
        expect:
          controller_reconcile_errors_total{controller="cart"}: 2
