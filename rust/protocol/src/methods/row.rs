//! What the rows of the table become.

/// Each section is the function that dispatches its methods, their place, and their rows by area.
macro_rules! methods {
    ($($dispatch:ident in $place:ident {$($area:literal {$(
        $(#[doc = $doc:literal])*
        $name:ident: $request:ident => $reply:ty $(, $verb:ident $path:literal)? $(, else $idle:expr)?;
    )*})*})*) => {
        $($($(
            $(#[doc = $doc])*
            impl Method for $request {
                const NAME: &str = stringify!($name);
                type Reply = $reply;
            }
        )*)*)*

        pub const METHODS: &[(&str, Place)] =
            &[$($($((stringify!($name), methods!(@place $place $($idle)?)),)*)*)*];

        $(pub async fn $dispatch<H>(handler: H, request: &Request) -> Result<Json>
        where
            H: $($(Handle<$request> +)*)*
        {
            match request.method.as_str() {
                $($(stringify!($name) => request.answer::<$request>(handler).await,)*)*
                _ => Err(request.unknown()),
            }
        })*

        pub fn routes(routes: &mut impl Routes) {
            $($($(
                methods!(@route routes $area $name $request [$($doc)*] $($verb $path)?);
            )*)*)*
        }
    };
    (@place $place:ident) => { Place::$place };
    (@place Service $idle:expr) => { Place::RunningService(|| json(&$idle)) };
    (@route $routes:ident $area:literal $name:ident $request:ident [$($doc:literal)*]) => {};
    (@route $routes:ident $area:literal $name:ident $request:ident [$($doc:literal)*] $verb:ident $path:literal) => {
        let (name, doc) = (stringify!($name), concat!($($doc, "\n"),*));
        let route = Route { name, area: $area, verb: Verb::$verb, path: $path, doc };
        methods!(@offer $routes $request $verb route);
    };
    (@offer $routes:ident $request:ident Post $route:ident) => { $routes.with_body::<$request>($route) };
    (@offer $routes:ident $request:ident $verb:ident $route:ident) => { $routes.with_query::<$request>($route) };
}
